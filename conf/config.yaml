defaults:
  - _self_
  - distribution: two_gaussians
  - learner: soft_svm
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

# A study function of pacexp. Each key below goes to the argument of the same name, where the
# protocol has one; null leaves the protocol's default.
protocol: learning_curve
sizes: null
trials: null
seed: 0
delta: 0.05
sweep: null
pictures: true
keep_models: null

# A file, its label column, and the label that counts as +1.
data: null
target: null
positive: null

# Further learners on the same samples; runs of the protocol with some keys replaced; figures.
compare: null
studies: null
figures: null

# How the run is carried out. None of these changes its samples.
device: auto
workers: null
scheduler: null
resume: null

hydra:
  # The command line adds hydra.job.title, a few words that say what runs.
  run:
    dir: outputs/${now:%Y-%m-%d}/${now:%H-%M-%S-%f}_${hydra.job.title}
  sweep:
    dir: multirun/${now:%Y-%m-%d}/${now:%H-%M-%S-%f}_${hydra.job.title}
  # run.json holds the config, so Hydra need write nothing into a folder that may be taken.
  output_subdir: null
  job:
    name: pacexp
    chdir: false
