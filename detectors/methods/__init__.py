"""The detectors, one method to a module."""

import warnings

# torch_geometric 2.8 calls torch.jit.script on import, and users can do nothing about the warning.
warnings.filterwarnings("ignore", "`torch.jit.script` is deprecated", FutureWarning)
