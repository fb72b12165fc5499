hydra:
  run:
    dir: outputs/${now:%Y-%m-%d}/${now:%H-%M-%S-%f}_${hydra.job.title}
  sweep:
    dir: sweep
    subdir: ${hydra.job.num}_learner.lam=${pacexp_legal_name:${learner.lam}}
  launcher:
    _target_: hydra._internal.core_plugins.basic_launcher.BasicLauncher
  sweeper:
    _target_: hydra._internal.core_plugins.basic_sweeper.BasicSweeper
    max_batch_size: null
    params: null
  help:
    app_name: ${hydra.job.name}
    header: '${hydra.help.app_name} is powered by Hydra.

      '
    footer: 'Powered by Hydra (https://hydra.cc)

      Use --hydra-help to view Hydra specific help

      '
    template: '${hydra.help.header}

      == Configuration groups ==

      Compose your configuration from those groups (group=option)


      $APP_CONFIG_GROUPS


      == Config ==

      Override anything in the config (foo.bar=value)


      $CONFIG


      ${hydra.help.footer}

      '
  hydra_help:
    template: 'Hydra (${hydra.runtime.version})

      See https://hydra.cc for more info.


      == Flags ==

      $FLAGS_HELP


      == Configuration groups ==

      Compose your configuration from those groups (For example, append hydra/job_logging=disabled
      to command line)


      $HYDRA_CONFIG_GROUPS


      Use ''--cfg hydra'' to Show the Hydra config.

      '
    hydra_help: ???
  hydra_logging:
    version: 1
    root: null
    disable_existing_loggers: false
  job_logging:
    version: 1
    root: null
    disable_existing_loggers: false
  env: {}
  mode: MULTIRUN
  searchpath: []
  callbacks:
    sweep_folder:
      _target_: pacexp.cli.entry.SweepFolder
  output_subdir: null
  overrides:
    hydra:
    - +hydra.callbacks.sweep_folder._target_=pacexp.cli.entry.SweepFolder
    - ++hydra.sweep.dir='sweep'
    - hydra.sweep.subdir='${hydra.job.num}_learner.lam=${pacexp_legal_name:${learner.lam}}'
    - ++hydra.job.title='curve_logistic_lam'
    - hydra.mode=MULTIRUN
    task:
    - learner=logistic
    - ++learner.lam=0.01,0.1
    - ++sizes=[8,16]
    - ++trials=4
    - ++bounds=[vc_classic]
  job:
    name: pacexp
    chdir: false
    override_dirname: ++bounds=[vc_classic],++learner.lam=0.01,0.1,++sizes=[8,16],++trials=4,learner=logistic
    id: ???
    num: ???
    config_name: config
    env_set: {}
    env_copy: []
    config:
      override_dirname:
        kv_sep: '='
        item_sep: ','
        exclude_keys: []
    title: curve_logistic_lam
  runtime:
    version: 1.3.8
    version_base: '1.3'
    cwd: .
    config_sources:
    - path: hydra.conf
      schema: pkg
      provider: hydra
    - path: pacexp/conf
      schema: file
      provider: main
    - path: ''
      schema: structured
      provider: schema
    output_dir: ???
    choices:
      learner: logistic
      distribution: two_gaussians
      hydra/env: default
      hydra/callbacks: null
      hydra/job_logging: none
      hydra/hydra_logging: none
      hydra/hydra_help: default
      hydra/help: default
      hydra/sweeper: basic
      hydra/launcher: basic
      hydra/output: default
  verbose: false
protocol: learning_curve
sizes:
- 8
- 16
trials: 4
seed: 0
delta: 0.05
sweep: null
pictures: true
keep_models: null
data: null
target: null
positive: null
compare: null
studies: null
figures: null
device: auto
workers: null
scheduler: null
resume: null
distribution:
  _target_: pacexp.distributions.TwoGaussians
  dim: 5
  distance: 2.0
  prior: 0.5
learner:
  _target_: pacexp.learners.Logistic
  lam: 0.001
  bias: penalized
  tol: 1.0e-08
bounds:
- vc_classic
