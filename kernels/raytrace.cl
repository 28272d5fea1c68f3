typedef struct {
    float x, y, z;
    float radius;
} Sphere;

// Distance along a unit ray to the front of a sphere, or infinity for a miss.
float hit_distance(float3 origin, float3 direction, Sphere sphere)
{
    float3 to_centre = (float3)(sphere.x, sphere.y, sphere.z) - origin;
    float along = dot(to_centre, direction);
    float discriminant = along * along - dot(to_centre, to_centre) + sphere.radius * sphere.radius;
    if (discriminant < 0.0f) return INFINITY;
    float t = along - sqrt(discriminant);
    return t > 0.0f ? t : INFINITY;
}

// Depth map of a set of spheres seen through a pinhole camera.
__kernel void trace_spheres(__global const Sphere *spheres, __global float *depth, const int width,
                            const int height, const int num_spheres)
{
    int x = get_global_id(0);
    int y = get_global_id(1);
    if (x >= width || y >= height) return;
    float3 eye = (float3)(0.0f, 0.0f, -3.0f);
    float3 ray = normalize((float3)(2.0f * x / width - 1.0f, 2.0f * y / height - 1.0f, 1.0f));
    float nearest = INFINITY;
    for (int s = 0; s < num_spheres; s++)
        nearest = fmin(nearest, hit_distance(eye, ray, spheres[s]));
    depth[y * width + x] = nearest;
}
