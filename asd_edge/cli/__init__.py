"""The three commands. They parse and call; heavy modules are imported only when needed, so `--help` is instant."""
