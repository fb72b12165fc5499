"""The constants that a method's torch code and its fast routines share."""

# Gradient descent on the smoothed hinge.
#: The smoothing's first width, and the factor by which it shrinks.
FIRST_WIDTH, NARROWING = 2.0, 0.6
#: The most by which the estimated curvature falls in one step.
CURVATURE_DECAY = 0.7

# Newton's method.
NEWTON_STEPS = 200
#: Without a penalty the features are orthonormal, and a minimiser is claimed only after a step this short.
SHORT_STEP = 1e-3
#: Below this relative decrease, float64 cannot tell one objective from the next.
RESOLUTION = 1e-14

# The active-set method, on features of norm at most 1.
#: The rounding error of its matrix, which is added to the diagonal.
ROUNDING = 1e-14
#: Below this value of 1 − Σu, no margin can be told from 0.
LEAST_REMAINDER = 1e-12
#: How far short of 1 a point's functional margin may fall.
MARGIN_TOLERANCE = 1e-9
STEPS_PER_POINT = 80

# Networks.
#: The defaults of `torch.optim.Adam`.
BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-8
#: A sign unit is given the gradient of tanh(SIGN_SLOPE · z).
SIGN_SLOPE = 4.0
#: Triton multiplies blocks whose sides are powers of 2, and at least this.
LEAST_BLOCK = 16

# Nearest neighbours.
#: Distances this close, relatively, are tied: the order of the columns changes only their rounding.
SAME_DISTANCE = 1e-12
#: Added to the winner of a tied vote, so that the scores alone decide the prediction.
CASTING_VOTE = 2.0**-20
