// Makes the header that HIP embeds for compiling at run time stand for the ones that hipcc has.
#ifdef __HIPCC_RTC__
#undef std
#undef int64_t
#undef uint64_t
#include <float.h>
#include <limits.h>
#include <stdint.h>
#include <math.h>
#endif
#include <hip/hip_runtime.h>
