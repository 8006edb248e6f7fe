"""Line-API widgets that lay out and draw only what is visible."""
