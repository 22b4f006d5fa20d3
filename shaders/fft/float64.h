// Has the files that follow compute in float64. Only OpenCL has it. A cell of a
// buffer is then four words, and the local arrays are of double2.
#pragma OPENCL EXTENSION cl_khr_fp64 : enable

#define FLOAT64_CELLS 1
#define float double
#define vec2 double2
#undef VEC2
#undef TO_FLOAT
#undef AS_VEC2
#undef VEC2_BITS
#define VEC2(x, y) ((double2)(x, y))
#define TO_FLOAT(x) ((double)(x))
#define AS_VEC2(bits) as_double2(bits)
#define VEC2_BITS(x) as_uint4(x)
