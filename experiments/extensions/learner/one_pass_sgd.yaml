# One pass of SGD on the logistic loss.
_target_: paper.OnePassSGD
lr: 0.1
batch_size: 8
