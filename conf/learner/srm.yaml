# Structural risk minimisation over the signs of polynomials of growing degree.
_target_: pacexp.learners.SRM.polynomial_signs
max_degree: 12
weights: inverse_square  # inverse_square, uniform, or a list that sums to at most 1
delta: 0.05  # inside the penalty
scale: 1.0  # multiplies the penalty
