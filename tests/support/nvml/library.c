/* A stand-in libnvidia-ml.so.1: NVML's calls and structures over the file `state` beside it. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <libgen.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "state.h"

enum { OK, UNINITIALIZED, INVALID_ARGUMENT, NOT_SUPPORTED, NOT_FOUND = 6, INSUFFICIENT_SIZE,
       DRIVER_NOT_LOADED = 9, TIMEOUT, VERSION_MISMATCH = 25 };
typedef unsigned int uint;
typedef unsigned long long ull;
typedef struct { int gpu, slice; } *device;

static state *shared;
static typeof(*(device)0) handles[MAX_GPUS][MAX_SLICES + 1];

static double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec + t.tv_nsec / 1e9;
}

static int injected(const char *function, int index) {
    if (!shared) return UNINITIALIZED;
    for (int i = 0; i < shared->fault_count; i++) {
        fault *f = &shared->faults[i];
        if (strncmp(f->function, function, strlen(f->function))) continue;
        if (f->gpu >= 0 && f->gpu != index) continue;
        if (f->effect == CRASH) raise(SIGSEGV);
        while (f->effect == HANG) usleep(20000);
        if (f->effect) return f->effect;
    }
    return OK;
}

#define ENTER(index) do { int code = injected(__func__, index); if (code) return code; } while (0)
#define ON(d) ENTER((d)->gpu); gpu *g = &shared->gpus[(d)->gpu]; (void)g
#define WITHOUT_MIG if (g->slice_count) return NOT_SUPPORTED
#define SLICE(d) (&g->slices[(d)->slice])
#define GETTER(name, type, value) int name(device d, type *out) { ON(d); *out = (value); return OK; }
#define UNSUPPORTED(name) int name(device d) { ON(d); return NOT_SUPPORTED; }

static meters read_meters(activity *a) {
    meters m;
    int64_t page;
    do {
        page = a->page;
        __sync_synchronize();
        m = a->pages[page % 2];
        __sync_synchronize();
    } while (page != a->page);
    return m;
}

static double total_at(meters *m, int meter, double at) {
    return m->total[meter] + m->level[meter] * (at - m->since);
}

/* The mean since this process last asked, as the driver gives the mean of its last period. */
static double recent(device d, int meter) {
    static struct { double at, total, mean; } asked[MAX_GPUS][METERS];
    typeof(&asked[0][0]) last = &asked[d->gpu][meter];
    meters m = read_meters(&shared->gpus[d->gpu].activity);
    double at = now(), total = total_at(&m, meter, at);
    if (!last->at || m.since <= last->at) last->mean = m.level[meter];
    else if (at - last->at < 0.05) return last->mean;
    else last->mean = (total - last->total) / (at - last->at);
    /* Time fed in one piece can straddle two calls: what does not fit is kept for the next. */
    if (meter <= FP16_ACTIVITY && last->mean > 1 && last->mean < 3 && m.level[meter] <= 1) {
        total -= (last->mean - 1) * (at - last->at);
        last->mean = 1;
    }
    last->at = at;
    last->total = total;
    return last->mean;
}

static uint rounded(double value) { return value >= 4294967295.0 ? ~0u : (uint)(value + 0.5); }

int nvmlInitWithFlags(uint flags) {
    if (!shared) {
        Dl_info self;
        char folder[4096], path[4200];
        dladdr((void *)now, &self);
        snprintf(folder, sizeof folder, "%s", self.dli_fname);
        snprintf(path, sizeof path, "%s/state", dirname(folder));
        int file = open(path, O_RDONLY | O_CLOEXEC);
        if (file < 0) return DRIVER_NOT_LOADED;
        state *mapped = mmap(NULL, sizeof(state), PROT_READ, MAP_SHARED, file, 0);
        close(file);
        if (mapped == MAP_FAILED || mapped->size != sizeof(state)) return DRIVER_NOT_LOADED;
        for (int i = 0; i < MAX_GPUS; i++)
            for (int s = 0; s <= MAX_SLICES; s++) handles[i][s] = (typeof(handles[0][0])){i, s - 1};
        shared = mapped;
    }
    ENTER(-1);
    return OK;
}
int nvmlInit_v2(void) { return nvmlInitWithFlags(0); }
int nvmlShutdown(void) { return OK; }
const char *nvmlErrorString(int code) { return "Stand-in error"; }

int nvmlSystemGetDriverVersion(char *out, uint size) { ENTER(-1); snprintf(out, size, "580.65.06"); return OK; }
int nvmlSystemGetNVMLVersion(char *out, uint size) { ENTER(-1); snprintf(out, size, "13.580.65.06"); return OK; }
int nvmlSystemGetCudaDriverVersion(int *out) { ENTER(-1); *out = 13000; return OK; }
int nvmlDeviceGetCount_v2(uint *out) { ENTER(-1); *out = shared->gpu_count; return OK; }

int nvmlDeviceGetHandleByIndex_v2(uint index, device *out) {
    ENTER(index);
    if (index >= shared->gpu_count) return INVALID_ARGUMENT;
    *out = &handles[index][0];
    return OK;
}

int nvmlDeviceGetUUID(device d, char *out, uint size) {
    ON(d);
    snprintf(out, size, "%s", d->slice < 0 ? g->uuid : SLICE(d)->uuid);
    return OK;
}

int nvmlDeviceGetName(device d, char *out, uint size) {
    ON(d);
    snprintf(out, size, "%s", d->slice < 0 ? g->model : SLICE(d)->model);
    return OK;
}

typedef struct { char legacy[16]; uint domain, bus, device, id, subsystem; char bus_id[32]; } pci_info;
int nvmlDeviceGetPciInfo_v3(device d, pci_info *out) {
    ON(d);
    *out = (pci_info){.bus = 0x1a + d->gpu, .id = 0x233010de};
    snprintf(out->legacy, sizeof out->legacy, "0000:%02X:00.0", out->bus & 0xff);
    snprintf(out->bus_id, sizeof out->bus_id, "00000000:%02X:00.0", out->bus & 0xff);
    return OK;
}

GETTER(nvmlDeviceGetIndex, uint, d->gpu)
GETTER(nvmlDeviceGetMinorNumber, uint, g->minor)
GETTER(nvmlDeviceGetPowerUsage, uint, rounded(recent(d, POWER) * 1e3))
GETTER(nvmlDeviceGetEnforcedPowerLimit, uint, rounded(g->power_limit_watts * 1e3))
GETTER(nvmlDeviceGetPowerManagementLimit, uint, rounded(g->power_limit_watts * 1e3))
GETTER(nvmlDeviceGetPowerManagementDefaultLimit, uint, rounded(g->power_default_limit_watts * 1e3))
GETTER(nvmlDeviceGetCurrentClocksEventReasons, ull, g->clock_event_reasons)
GETTER(nvmlDeviceGetCurrentClocksThrottleReasons, ull, g->clock_event_reasons)
GETTER(nvmlDeviceGetCurrPcieLinkGeneration, uint, g->pcie_generation)
GETTER(nvmlDeviceGetCurrPcieLinkWidth, uint, g->pcie_lanes)
GETTER(nvmlDeviceGetMaxPcieLinkGeneration, uint, g->pcie_max_generation)
GETTER(nvmlDeviceGetMaxPcieLinkWidth, uint, g->pcie_max_lanes)
GETTER(nvmlDeviceGetMaxMigDeviceCount, uint, 7)
GETTER(nvmlDeviceIsMigDeviceHandle, uint, d->slice >= 0)
GETTER(nvmlDeviceGetGpuInstanceId, uint, SLICE(d)->gpu_instance)
GETTER(nvmlDeviceGetComputeInstanceId, uint, SLICE(d)->compute_instance)
GETTER(nvmlDeviceGetPerformanceState, uint, 0)
UNSUPPORTED(nvmlDeviceGetFanSpeed)
UNSUPPORTED(nvmlDeviceGetSerial)

int nvmlDeviceGetEncoderUtilization(device d, uint *out, uint *period) { ON(d); *out = 0; *period = 200000; return OK; }
int nvmlDeviceGetDecoderUtilization(device d, uint *out, uint *period) { ON(d); *out = 0; *period = 200000; return OK; }

int nvmlDeviceGetUtilizationRates(device d, uint out[2]) {
    ON(d);
    WITHOUT_MIG;
    out[0] = rounded(recent(d, UTILIZATION) * 100);
    out[1] = rounded(recent(d, MEMORY_UTILIZATION) * 100);
    return OK;
}

typedef struct { uint version; ull total, reserved, free, used; } memory_v2;
static memory_v2 memory_of(device d, gpu *g) {
    memory_v2 m = {0, g->memory_total_bytes, g->memory_reserved_bytes, 0, g->memory_used_bytes};
    if (d->slice >= 0) m = (memory_v2){0, SLICE(d)->memory_total_bytes, 0, 0, SLICE(d)->memory_used_bytes};
    if (m.total > m.reserved + m.used) m.free = m.total - m.reserved - m.used;
    return m;
}

int nvmlDeviceGetMemoryInfo_v2(device d, memory_v2 *out) {
    ON(d);
    if (out->version != (sizeof *out | 2 << 24)) return VERSION_MISMATCH;
    *out = memory_of(d, g);
    return OK;
}

int nvmlDeviceGetMemoryInfo(device d, ull out[3]) {
    ON(d);
    memory_v2 m = memory_of(d, g);
    out[0] = m.total, out[1] = m.free, out[2] = m.used + m.reserved;
    return OK;
}

int nvmlDeviceGetTemperature(device d, uint sensor, uint *out) { ON(d); *out = g->temperature_celsius; return OK; }
int nvmlDeviceGetTemperatureV(device d, int out[3]) { ON(d); out[2] = g->temperature_celsius; return OK; }

int nvmlDeviceGetClockInfo(device d, uint clock, uint *out) {
    ON(d);
    *out = rounded((clock == 2 ? g->memory_clock_hertz : g->sm_clock_hertz) / 1e6);
    return OK;
}

int nvmlDeviceGetMaxClockInfo(device d, uint clock, uint *out) {
    ON(d);
    *out = rounded((clock == 2 ? g->memory_clock_hertz : g->sm_clock_max_hertz) / 1e6);
    return OK;
}

int nvmlDeviceGetPcieThroughput(device d, uint direction, uint *out) {
    ON(d);
    if (shared->pcie_call_microseconds) usleep(shared->pcie_call_microseconds);
    *out = rounded(recent(d, direction ? PCIE_RX : PCIE_TX) / 1024);
    return OK;
}

int nvmlDeviceGetNvLinkState(device d, uint link, uint *out) {
    ON(d);
    if (link >= g->nvlinks) return g->nvlinks ? INVALID_ARGUMENT : NOT_SUPPORTED;
    *out = 1;
    return OK;
}

int nvmlDeviceGetTotalEccErrors(device d, uint uncorrected, uint counter, ull *out) {
    ON(d);
    *out = uncorrected ? g->ecc_uncorrected_errors : g->ecc_corrected_errors;
    return OK;
}

int nvmlDeviceGetRemappedRows(device d, uint *corrected, uint *uncorrected, uint *pending, uint *failed) {
    ON(d);
    WITHOUT_MIG;
    *corrected = *failed = 0;
    *uncorrected = *pending = g->remap_pending;
    return OK;
}

typedef struct { uint id, scope; int64_t time, latency; uint type, code; ull value; } field;
int nvmlDeviceGetFieldValues(device d, int count, field *fields) {
    ON(d);
    meters m = read_meters(&g->activity);
    for (field *f = fields; f < fields + count; f++) {
        f->type = 3;
        f->code = OK;
        if (f->id == 91) f->type = 1, f->value = g->nvlinks;
        else if (f->id >= 138 && f->id <= 141 && g->nvlinks)
            f->value = total_at(&m, f->id % 2 ? NVLINK_RX : NVLINK_TX, now()) / 1024 / (f->scope == ~0u ? 1 : g->nvlinks);
        else f->code = NOT_SUPPORTED;
    }
    return OK;
}

typedef struct { uint pid; ull memory; uint gpu_instance, compute_instance; } process_info;
static int list_processes(device d, gpu *g, uint *count, process_info *out) {
    uint room = *count, found = 0;
    for (process *p = g->processes; p < g->processes + g->process_count; p++) {
        if (d->slice >= 0 && p->slice != d->slice) continue;
        slice *s = p->slice < 0 ? NULL : &g->slices[p->slice];
        if (found < room)
            out[found] = (process_info){p->pid, p->memory_bytes, s ? s->gpu_instance : ~0u, s ? s->compute_instance : ~0u};
        found++;
    }
    *count = found;
    return found > room ? INSUFFICIENT_SIZE : OK;
}
int nvmlDeviceGetComputeRunningProcesses_v3(device d, uint *count, process_info *out) { ON(d); return list_processes(d, g, count, out); }
int nvmlDeviceGetComputeRunningProcesses_v2(device d, uint *count, process_info *out) { ON(d); return list_processes(d, g, count, out); }
GETTER(nvmlDeviceGetGraphicsRunningProcesses_v3, uint, 0)
GETTER(nvmlDeviceGetGraphicsRunningProcesses_v2, uint, 0)
GETTER(nvmlDeviceGetMPSComputeRunningProcesses_v3, uint, 0)

typedef struct { uint pid; ull time; uint sm, memory, encoder, decoder; } process_sample;
int nvmlDeviceGetProcessUtilization(device d, process_sample *out, uint *count, ull since) {
    ON(d);
    WITHOUT_MIG;
    uint room = out ? *count : 0, found = 0;
    for (process *p = g->processes; p < g->processes + g->process_count; p++) {
        if (p->utilization <= 0) continue;
        if (found < room) out[found] = (process_sample){p->pid, time(NULL) * 1000000ull, rounded(p->utilization * 100)};
        found++;
    }
    *count = found;
    return !found ? NOT_FOUND : found > room ? INSUFFICIENT_SIZE : OK;
}

int nvmlDeviceGetMigMode(device d, uint *current, uint *pending) { ON(d); *current = *pending = g->slice_count > 0; return OK; }

int nvmlDeviceGetMigDeviceHandleByIndex(device d, uint index, device *out) {
    ON(d);
    if (index >= g->slice_count) return NOT_FOUND;
    *out = &handles[d->gpu][index + 1];
    return OK;
}

typedef struct { uint multiprocessors, engines[5], gpu_slices, compute_slices; ull megabytes; } attributes;
int nvmlDeviceGetAttributes_v2(device d, attributes *out) {
    ON(d);
    if (d->slice < 0) return NOT_SUPPORTED;
    slice *s = SLICE(d);
    *out = (attributes){16 * s->compute_slices, {0}, s->gpu_slices, s->compute_slices, s->memory_total_bytes / 1048576};
    return OK;
}

typedef struct { double at, total[METERS]; } gpm_sample;
typedef struct { uint id, code; double value; char *names[3]; } gpm_metric;
typedef struct { uint version, count; gpm_sample *first, *second; gpm_metric metrics[]; } gpm_request;

int nvmlGpmQueryDeviceSupport(device d, uint out[2]) { ON(d); out[1] = g->gpm; return OK; }
int nvmlGpmSampleAlloc(gpm_sample **out) { ENTER(-1); *out = calloc(1, sizeof **out); return OK; }
int nvmlGpmSampleFree(gpm_sample *sample) { free(sample); return OK; }

static int take_sample(gpu *g, activity *a, gpm_sample *out) {
    if (!g->gpm) return NOT_SUPPORTED;
    meters m = read_meters(a);
    out->at = now();
    for (int i = 0; i < METERS; i++) out->total[i] = total_at(&m, i, out->at);
    return OK;
}
int nvmlGpmSampleGet(device d, gpm_sample *out) { ON(d); return take_sample(g, &g->activity, out); }

int nvmlGpmMigSampleGet(device d, uint gpu_instance, gpm_sample *out) {
    ON(d);
    for (slice *s = g->slices; s < g->slices + g->slice_count; s++)
        if (s->gpu_instance == gpu_instance) return take_sample(g, &s->activity, out);
    return INVALID_ARGUMENT;
}

int nvmlGpmMetricsGet(gpm_request *request) {
    static const int meter_after[62] = {
        [1] = 1 + UTILIZATION, [2] = 1 + SM_ACTIVITY, [3] = 1 + SM_OCCUPANCY, [5] = 1 + TENSOR_ACTIVITY,
        [10] = 1 + DRAM_ACTIVITY, [11] = 1 + FP64_ACTIVITY, [12] = 1 + FP32_ACTIVITY, [13] = 1 + FP16_ACTIVITY,
        [20] = 1 + PCIE_TX, [21] = 1 + PCIE_RX, [60] = 1 + NVLINK_RX, [61] = 1 + NVLINK_TX};
    ENTER(-1);
    if (request->version != 1) return VERSION_MISMATCH;
    double seconds = request->second->at - request->first->at;
    if (seconds <= 0) return INVALID_ARGUMENT;
    for (gpm_metric *m = request->metrics; m < request->metrics + request->count; m++) {
        int meter = m->id < 62 ? meter_after[m->id] - 1 : -1;
        m->code = meter < 0 ? NOT_SUPPORTED : OK;
        if (meter < 0) continue;
        double mean = (request->second->total[meter] - request->first->total[meter]) / seconds;
        m->value = m->id >= 20 ? mean / 1048576 : mean > 1 && mean < 3 ? 100 : mean * 100;
    }
    return OK;
}

typedef struct { int registered[MAX_GPUS]; int64_t seen[MAX_GPUS]; } event_set;
typedef struct { device device; ull type, data; uint gpu_instance, compute_instance; } event;

int nvmlEventSetCreate(event_set **out) { ENTER(-1); *out = calloc(1, sizeof **out); return OK; }
int nvmlEventSetFree(event_set *set) { free(set); return OK; }

int nvmlDeviceRegisterEvents(device d, ull types, event_set *set) {
    ON(d);
    set->seen[d->gpu] = g->xid_count;
    set->registered[d->gpu] = types & 8;
    return OK;
}

int nvmlEventSetWait_v2(event_set *set, event *out, uint milliseconds) {
    ENTER(-1);
    for (double until = now() + milliseconds / 1e3;; usleep(100000)) {
        for (int i = 0; i < MAX_GPUS; i++) {
            if (!set->registered[i] || set->seen[i] == shared->gpus[i].xid_count) continue;
            *out = (event){&handles[i][0], 8, shared->gpus[i].xids[set->seen[i]++ % MAX_XIDS], ~0u, ~0u};
            return OK;
        }
        if (now() >= until) return TIMEOUT;
    }
}
