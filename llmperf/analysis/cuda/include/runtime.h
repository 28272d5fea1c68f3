// Types of the host's API, which turn up as members of structs that kernels take.
#pragma once
#include "core.h"

typedef struct CUstream_st *cudaStream_t, *CUstream;
typedef struct CUevent_st *cudaEvent_t;
typedef struct cudaArray *cudaArray_t;
typedef struct _IO_FILE FILE;
typedef unsigned long long CUdeviceptr;
typedef enum cudaError { cudaSuccess } cudaError_t;
struct cudaPitchedPtr { void *ptr; unsigned long pitch, xsize, ysize; };
struct cudaExtent { unsigned long width, height, depth; };
struct cudaPos { unsigned long x, y, z; };

// What goes with launches from the device, which the cut takes out.
enum { cudaStreamDefault, cudaStreamNonBlocking };
__LAZY cudaError_t cudaDeviceSynchronize() { return cudaSuccess; }
__LAZY cudaError_t cudaGetLastError() { return cudaSuccess; }
__LAZY cudaError_t cudaStreamCreateWithFlags(cudaStream_t *, unsigned) { return cudaSuccess; }
__LAZY cudaError_t cudaStreamDestroy(cudaStream_t) { return cudaSuccess; }
__LAZY void cudaGridDependencySynchronize() {}
__LAZY void cudaTriggerProgrammaticLaunchCompletion() {}
