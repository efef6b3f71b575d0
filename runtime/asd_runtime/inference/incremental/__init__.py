"""Computing only the patches of a camera's picture that have changed, and remembering the rest."""
