"""Between a system's symbols and the antennas: combining, and channel coding."""
