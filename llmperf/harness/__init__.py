"""Run launches on an OpenCL device, safely. Needs only pyopencl and NumPy."""
