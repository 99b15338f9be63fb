<?xml version="1.0"?>
<!-- An invented arm of four joints. -->
<robot name="arm">
  <link name="floor"/>
  <link name="turret">
    <inertial><mass value="4"/><inertia ixx="0.03" iyy="0.03" izz="0.02"/></inertial>
  </link>
  <link name="upper">
    <inertial>
      <origin xyz="0.2 0 0.02" rpy="0 1.5707963267948966 0"/>
      <mass value="3"/><inertia ixx="0.045" iyy="0.045" izz="0.004"/>
    </inertial>
  </link>
  <link name="fore">
    <inertial>
      <origin xyz="0.15 0 0"/><mass value="1.5"/><inertia ixx="0.002" iyy="0.015" izz="0.015"/>
    </inertial>
  </link>
  <link name="hand">
    <inertial>
      <origin xyz="0.05 0.01 0"/><mass value="0.5"/>
      <inertia ixx="0.001" ixy="0.0001" iyy="0.002" izz="0.002"/>
    </inertial>
  </link>
  <joint name="waist" type="revolute">
    <parent link="floor"/><child link="turret"/><axis xyz="0 0 1"/>
    <limit lower="-3" upper="3" velocity="2" effort="60"/>
  </joint>
  <joint name="shoulder" type="revolute">
    <parent link="turret"/><child link="upper"/><origin xyz="0 0 0.3"/><axis xyz="0 -1 0"/>
    <limit lower="-2" upper="2" velocity="3" effort="60"/><dynamics damping="0.2"/>
  </joint>
  <joint name="elbow" type="revolute">
    <parent link="upper"/><child link="fore"/><origin xyz="0.4 0 0"/><axis xyz="0 -1 0"/>
    <limit lower="-2.5" upper="2.5" velocity="3" effort="30"/>
  </joint>
  <joint name="wrist" type="continuous">
    <parent link="fore"/><child link="hand"/><origin xyz="0.3 0 0"/>
    <limit velocity="6" effort="0"/>
  </joint>
</robot>
