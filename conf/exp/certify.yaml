# @package _global_
# How wrong can a classifier trained on data=FILE be? A certificate from held-out rows.
defaults:
  - override /learner: logistic
  - _self_
protocol: certify
holdout: 0.3  # the share of rows, or their number, held out
reserve: 0.0  # the share of the other rows set aside to learn the preprocessing
scale: null  # false leaves a table's numbers unscaled
groups: null  # the column that names each row's subject
copies: detect  # or independent, if rows recur by nature; or drop
unlabelled: null  # a file of inputs, with which the model trained on all rows is certified
loss: zero_one  # or a bounded Loss of your own, as file.py:name
by_class: false  # also bound the error within each class
# How to read the file, where it leaves doubt.
separator: null  # a character, or comma, semicolon, tab, pipe, whitespace
decimal: null  # point or comma
encoding: null
header: null  # true, false or its row
sheet: null
skip: []  # rows to leave out, from 1
missing: []  # further cells that mean a gap
text: []  # columns to read as text
ignore: []  # columns to leave out
match_case: null
format: null  # text, xlsx, parquet, libsvm, arff, jsonl, npy or npz; by default from the name
