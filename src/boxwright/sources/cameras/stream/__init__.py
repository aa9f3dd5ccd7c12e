"""Cameras that send video: RTSP, MJPEG over HTTP, and V4L2."""
