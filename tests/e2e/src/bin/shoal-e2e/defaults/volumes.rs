//! PVCs, and the nodes that hold them.
