# @package _global_
# Sign networks of growing size: the gap beside the edge bound, random labelings beside the VC bound.
defaults:
  - override /distribution: two_gaussians
  - override /learner: sign_network
  - _self_
protocol: capacity
sizes: [4096]
trials: 100
sweep: {hidden: [1, 2, 4, 8, 16, 32, 64]}
figures:
  - name: risk
    title: The price of more edges
    panels:
      - title: The gap, and what the theory allows
        options:
          x: num_edges
          x_label: edges, biases included
          y_label: '|test risk − empirical risk|'
          quantities: [gap]
          bounds: [edge_count, vc_mcdiarmid]
          labels: {vc_mcdiarmid: "the same bound with Cover's count"}
          log_y: true
          band: stderr
      - title: The risks behind the gap
        options: {x: num_edges, x_label: "edges, biases included", bounds: none}
