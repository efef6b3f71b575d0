"""What every other folder uses: errors, limits, files, names and facts about the machine."""
