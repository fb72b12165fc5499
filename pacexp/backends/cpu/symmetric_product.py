"""A Gram matrix by NumPy, which sees that the product is symmetric and so does half of torch's work."""

import numpy as np
import torch
from torch import Tensor


def gram(rows: Tensor) -> Tensor:
    array = rows.numpy()
    with np.errstate(all="ignore"):
        return torch.from_numpy(array @ array.mT)
