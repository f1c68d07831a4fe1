"""A ROS 2 node for bodyforest. docs/games-and-robots.md is the manual."""
