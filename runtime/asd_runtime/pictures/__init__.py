"""Picture files, folders of them, and boxes."""
