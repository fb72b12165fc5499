"""Write the figure, the table and the weights of paper.py's sweep into the current folder.

python experiments/extensions/paper_outputs.py multirun/paper
"""

import sys
from pathlib import Path

import torch

import pacexp

result = pacexp.load(sys.argv[1])

figure = result.plot(
    hue="noise", quantities=["test_risk"], bounds=["massart_sauer"], figsize=(3.25, 2.4), title=""
)
figure.savefig("risk.pdf")

table = result.to_latex(
    quantities=["test_risk", "bound/massart_sauer"],
    spread="stderr",
    digits=3,
    caption="The risk of one pass of SGD",
    label="tab:risk",
)
Path("risk.tex").write_text(table, encoding="utf-8")

layer = result.model(m=1024, noise=0.2, trial=7).to_torch()  # This is a plain nn.Linear.
torch.save(layer.state_dict(), "weights.pt")
