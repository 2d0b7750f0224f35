"""What the window methods are composed of. No part knows of a method."""
