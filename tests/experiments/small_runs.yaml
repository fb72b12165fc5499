# Overrides that make each experiment take a second or two. The audit needs 30 trials to test a mean.
approximation: trials=30 sizes=[40] sweep={degree:[1,2]}
bayes: trials=30 sizes=[16]
bias_variance: trials=30 sweep={k:[1,3]}
certify: ""
deep: m=200 methods.held_out.learner.epochs=1 methods.pick_to_learn.rounds=1 methods.pick_to_learn.final=0 methods.pick_to_learn.learner.epochs=1 methods.pac_bayes.learner.epochs=1
descent: trials=30 m=32 steps=[1,4]
double_descent: trials=30 sweep={dim:[8,80]}
finite: trials=30 sizes=[16]
generalization_measures: trials=2 sizes=[16] test_size=100 measures=[path_norm,sharpness] sweep.hidden=[2,4] sweep.lam=null sweep.lr=null sweep.steps=[1,5]
hard_svm: trials=30 sizes=[20] sweep={dim:[4,8]}
kernel_svm: trials=30 sizes=[16]
knn: trials=30 sizes=[30] sweep={k:[1,15]}
knn_consistency: trials=30 sizes=[16,32]
linear: trials=30 sizes=[32]
memorize: trials=30 sizes=[4,8]
network: trials=30 sizes=[16] studies.steps.sweep.steps=[1,3]
network_size: trials=30 sizes=[16] sweep={hidden:[1,2]} random_sizes=[2,8]
no_free_lunch: trials=30 sweep={points:[32,64]}
occam: trials=30 sizes=[16] studies.length.sweep.max_bits=[2,8]
overfitting: trials=30 sweep={degree:[1,2]}
perceptron: trials=30 sizes=[16]
rademacher: trials=30 sizes=[16]
random_labels: trials=30 sizes=[20] test_size=50 learner.epochs=1 sweep={label_noise:[0.375]} compare.pick_to_learn.rounds=1
refute: trials=40 sizes=[8,64] rounds=0
sample_complexity: trials=60 eps=0.2 delta=0.2 sweep={points:[4,8]}
sample_size: trials=60 eps=0.2 delta=0.2
shattering: trials=1 sizes=[2,4]
srm: trials=30 sizes=[16,32]
svm: trials=30 sizes=[16,32]
svm_lambda: trials=30 sweep={lam:[0.01,0.1]} distribution.dim=5
svm_tuned: trials=30 sizes=[16,32]
uniform_convergence: trials=30 sizes=[16,32]
