// Shows that a device can compile, link and run a kernel. One work-item a value.

__kernel void self_test(__global const float *values, int count, __global float *results)
{
    int index = get_global_id(0);
    if (index < count)
        results[index] = exp(values[index]) + index;
}
