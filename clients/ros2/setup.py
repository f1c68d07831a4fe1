from setuptools import setup

setup(
    name="bodyforest_ros",
    version="0.2.1",
    packages=["bodyforest_ros"],
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/bodyforest_ros"]),
        ("share/bodyforest_ros", ["package.xml"]),
    ],
    entry_points={"console_scripts": ["bodies = bodyforest_ros.node:main"]},
)
