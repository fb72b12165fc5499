# Real data from data=FILE: samples from its training rows, and the risk on its test rows.
_target_: pacexp.distributions.Pool
train: ${data}  # an .npz file, a table, or a torch Dataset as a _target_
test: null  # a second file; null takes x_test and y_test from train's file
target: ${target}
positive: ${positive}
label_noise: 0.0
regression: null
copies: detect  # or independent, if rows recur by nature; or drop
groups: null  # the column that names each row's subject
reading: null  # options for reading the tables, such as {ignore: [id]}
