# The shortest dyadic tree with the fewest training errors: MDL without its penalty.
defaults: [mdl, _self_]
penalty: none
