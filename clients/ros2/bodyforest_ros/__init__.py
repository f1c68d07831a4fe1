"""A ROS 2 node for bodyforest. docs/robots.md is the manual."""
