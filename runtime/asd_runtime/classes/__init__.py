"""The user's classes. `library` is the way in: nothing else here is used to read or change them."""
