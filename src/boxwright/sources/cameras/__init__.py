"""Cameras, behind one small interface: `camera.Camera`. `kinds.make_camera` builds them."""
