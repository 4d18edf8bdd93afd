/* The file that the controller writes and the library reads. state.py mirrors it. */
#include <stdint.h>

#define MAX_GPUS 16
#define MAX_SLICES 8
#define MAX_PROCESSES 640
#define MAX_FAULTS 16
#define MAX_XIDS 16

enum meter {
    UTILIZATION, MEMORY_UTILIZATION, SM_ACTIVITY, SM_OCCUPANCY, TENSOR_ACTIVITY, DRAM_ACTIVITY,
    FP64_ACTIVITY, FP32_ACTIVITY, FP16_ACTIVITY, PCIE_RX, PCIE_TX, NVLINK_RX, NVLINK_TX, POWER,
    METERS
};

/* A level and its integral over time: total(now) = total + level * (now - since). */
typedef struct { double since, level[METERS], total[METERS]; } meters;

/* The writer fills the page not in use and then turns to it, so readers take no lock. */
typedef struct { volatile int64_t page; meters pages[2]; } activity;

typedef struct { int64_t pid, memory_bytes, slice; double utilization; } process;

typedef struct {
    char uuid[96], model[96];
    int64_t gpu_instance, compute_instance, gpu_slices, compute_slices;
    double memory_used_bytes, memory_total_bytes;
    activity activity;
} slice;

typedef struct {
    char uuid[96], model[96];
    int64_t minor, gpm, nvlinks, clock_event_reasons, ecc_corrected_errors, ecc_uncorrected_errors;
    int64_t remap_pending, pcie_generation, pcie_lanes, pcie_max_generation, pcie_max_lanes;
    double memory_used_bytes, memory_total_bytes, memory_reserved_bytes;
    double power_limit_watts, power_default_limit_watts, temperature_celsius;
    double sm_clock_hertz, sm_clock_max_hertz, memory_clock_hertz;
    activity activity;
    int64_t xid_count, xids[MAX_XIDS];
    int64_t slice_count;
    slice slices[MAX_SLICES];
    int64_t process_count;
    process processes[MAX_PROCESSES];
} gpu;

#define HANG -1
#define CRASH -2
typedef struct { char function[64]; volatile int64_t gpu, effect; } fault;

typedef struct {
    int64_t size, gpu_count, pcie_call_microseconds;
    volatile int64_t fault_count;
    fault faults[MAX_FAULTS];
    gpu gpus[MAX_GPUS];
} state;
