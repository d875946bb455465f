// A driver with no cuGetProcAddress_v2, as before CUDA 12.
extern "C" int cuInit(unsigned int /*flags*/) { return ANSWER; }
