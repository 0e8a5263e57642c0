"""What both ends of a link know of it: the frame's layout, and the fading's statistics."""
