// One launch may serve several images, one for each blockIdx.z. All the arrays of an image lie in one stretch of
// memory, and those of the next `apart_bytes` further on. A kernel is given the first image's.
#ifndef BATCH_CUH
#define BATCH_CUH

template <class T> __device__ inline T* of_own_image(int apart_bytes, T* first) {
    return (T*)((char*)first + (size_t)blockIdx.z * apart_bytes);
}

template <class... Pointers> __device__ inline void move_to_own_image(int apart_bytes, Pointers&... pointers) {
    ((pointers = of_own_image(apart_bytes, pointers)), ...);
}

#endif
