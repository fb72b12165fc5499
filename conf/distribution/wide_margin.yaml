# A halfspace on the unit ball whose points lie evenly between a margin of 0.3 and the sphere.
defaults: [ball_halfspace, _self_]
margin: 0.3
profile: even
