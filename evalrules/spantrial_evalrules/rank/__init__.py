"""Several candidates against one baseline. Every test is one of the comparison engine's."""
