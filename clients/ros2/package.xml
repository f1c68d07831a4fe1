<?xml version="1.0"?>
<package format="3">
  <name>bodyforest_ros</name>
  <version>0.2.1</version>
  <description>Depth images in; tracked bodies (REP 155), TF frames and markers out, through a bodyforest server</description>
  <maintainer email="maintainers@bodyforest.invalid">The bodyforest project</maintainer>
  <license>Apache-2.0</license>

  <exec_depend>geometry_msgs</exec_depend>
  <exec_depend>hri_msgs</exec_depend>
  <exec_depend>rclpy</exec_depend>
  <exec_depend>rosidl_runtime_py</exec_depend>
  <exec_depend>sensor_msgs</exec_depend>
  <exec_depend>std_msgs</exec_depend>
  <exec_depend>tf2_msgs</exec_depend>
  <exec_depend>visualization_msgs</exec_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
