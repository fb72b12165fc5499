"""Train many trials of a user's module at once, with their weights stacked under `torch.vmap`.

`vmap` shows the module and the loss one trial, so neither can mix trials. The optimiser sees the stacked
weights, so it must act on each number alone. All trials run the first trial's Python code, so a probe first
checks that each trial's own module computes the same. Whatever fails a check is trained one by one instead.
The step that passes is recorded once, and replayed from then on.
"""
