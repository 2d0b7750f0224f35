"""What the window methods are composed of. No part knows of a method."""

import warnings

# torch_geometric 2.8 calls torch.jit.script on import, and users can do nothing about the warning.
warnings.filterwarnings("ignore", "`torch.jit.script` is deprecated", FutureWarning)
