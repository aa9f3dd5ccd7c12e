/* A GenTL producer for tests, with two cameras, each on an interface of its own.
 *
 * The cameras' registers lie in the file that GENTL_TEST_CAMERAS names, so a test in another
 * process can unplug them, pulse them or make them misbehave. gentl_producer.py lays that file out.
 * The numbers of commands and errors are those of the GenTL standard.
 */
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#ifdef _WIN32
#include <windows.h>
#else
#include <sys/mman.h>
#endif

enum { CAMERAS = 2, MAX_BUFFERS = 64, GREYS = 64, XML_AT = 0x1000, XML_SIZE = 0x4000 };
enum { NOT_IMPLEMENTED = -1003, IO_ERROR = -1010, TIMEOUT = -1011, NOT_AVAILABLE = -1014 };
enum { STRING = 1, BOOL8 = 11, SIZET = 12 };
enum { HANG = 1, CRASH = 2 };

typedef volatile struct {
    uint32_t Width, Height, PayloadSize, CounterValue, PixelFormat, AcquisitionMode;
    uint32_t TriggerSelector, TriggerMode, TriggerSource;
    uint32_t AcquisitionStart, AcquisitionStop, TriggerSoftware;
    uint32_t is_plugged_in, grey, exposures, payload_type, header_size, is_described, is_incomplete;
    uint32_t mischief, has_hung, pid;
    uint8_t greys[GREYS]; /* What was in view at each of the last exposures. */
    char unused[XML_AT - 22 * 4 - GREYS];
    char xml[XML_SIZE];
} Registers;

typedef struct {
    char *memory;
    size_t size, filled, frame_id;
    void *user;
    int is_queued;
} Buffer;

/* The handle of a camera's interface, device, port, stream and event alike. */
typedef struct {
    Registers *registers;
    char name[2];
    Buffer buffers[MAX_BUFFERS];
    uint32_t delivered;
} Camera;

static Camera cameras[CAMERAS];
static int system_handle;

/* Each question may ask for the size of its answer first. */
#define ANSWER int *type, void *out, size_t *size

static int give(int kind, const void *value, size_t length, ANSWER) {
    if (type) *type = kind;
    if (out) memcpy(out, value, length < *size ? length : *size);
    *size = length;
    return 0;
}
#define WORDS(value) give(STRING, value, strlen(value) + 1, type, out, size)
#define NUMBER(value) give(SIZET, &(size_t){(size_t)(value)}, sizeof(size_t), type, out, size)
#define FLAG(value) give(BOOL8, &(uint8_t){value}, 1, type, out, size)

static void misbehave(Registers *registers) {
    if (registers->mischief == CRASH) abort();
    if (registers->mischief == HANG)
        for (registers->has_hung = 1;;) sleep(1);
}

/* The library and its system. */

int GCInitLib(void) {
    int file = open(getenv("GENTL_TEST_CAMERAS"), O_RDWR);
#ifdef _WIN32
    HANDLE mapping = CreateFileMapping((HANDLE)_get_osfhandle(file), 0, PAGE_READWRITE, 0, 0, 0);
    Registers *all = MapViewOfFile(mapping, FILE_MAP_WRITE, 0, 0, 0);
#else
    Registers *all = mmap(0, CAMERAS * sizeof *all, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
#endif
    close(file);
    for (int i = 0; i < CAMERAS; i++) cameras[i] = (Camera){&all[i], {'A' + i}};
    return file < 0 ? IO_ERROR : 0;
}
int GCGetInfo(int command, ANSWER) {
    if (command >= 8) return NUMBER(command == 8 ? 0 : command == 9 ? 1 : 5); /* Version 1.5. */
    return WORDS("Custom");
}
int GCGetLastError(int *code, void *out, size_t *size) {
    int *type = 0;
    *code = IO_ERROR;
    return WORDS("the camera does not answer");
}
int TLOpen(void **handle) { return *handle = &system_handle, 0; }
int TLGetInfo(void *handle, int command, ANSWER) { return GCGetInfo(command, type, out, size); }
int TLGetNumInterfaces(void *handle, uint32_t *count) { return *count = CAMERAS, 0; }
int TLGetInterfaceID(void *handle, uint32_t index, void *out, size_t *size) {
    int *type = 0;
    return WORDS(cameras[index].name);
}
int TLGetInterfaceInfo(void *handle, const char *id, int command, ANSWER) { return WORDS(id); }
int TLOpenInterface(void *handle, const char *id, void **to) { return *to = &cameras[*id - 'A'], 0; }

/* Interfaces and devices. */

int IFGetInfo(Camera *camera, int command, ANSWER) { return WORDS(camera->name); }
int IFGetNumDevices(Camera *camera, uint32_t *count) {
    return *count = camera->registers->is_plugged_in, 0;
}
int IFGetDeviceID(Camera *camera, uint32_t index, void *out, size_t *size) {
    return IFGetInfo(camera, 0, 0, out, size);
}
int DevGetInfo(Camera *camera, int command, ANSWER) {
    if (command == 5) return NUMBER(1); /* It can be opened for reading and writing. */
    if (command > 8) return NOT_IMPLEMENTED;
    return WORDS(command == 3 ? "Custom" : camera->name);
}
int IFGetDeviceInfo(Camera *camera, const char *id, int command, ANSWER) {
    return DevGetInfo(camera, command, type, out, size);
}
int IFOpenDevice(Camera *camera, const char *id, int access, void **to) {
    camera->registers->pid = getpid();
    misbehave(camera->registers);
    return *to = camera, 0;
}
int DevGetPort(Camera *camera, void **to) { return *to = camera->name, 0; }
int DevGetNumDataStreams(Camera *camera, uint32_t *count) { return *count = 1, 0; }
int DevGetDataStreamID(Camera *camera, uint32_t index, void *out, size_t *size) {
    return IFGetInfo(camera, 0, 0, out, size);
}
int DevOpenDataStream(Camera *camera, const char *id, void **to) { return *to = camera, 0; }

/* The camera's registers. The handle of their port is the camera's name. Harvesters wants a
 * description of every other module too, and gets the first camera's. */

static Registers *behind(void *port) {
    return cameras[port == cameras[1].name].registers;
}
int GCGetPortInfo(void *port, int command, ANSWER) {
    if (command >= 5 && command <= 10) return FLAG(command == 5 || command == 7 || command == 8);
    return WORDS("Device");
}
int GCGetNumPortURLs(void *port, uint32_t *count) { return *count = 1, 0; }
int GCGetPortURLInfo(void *port, uint32_t index, int command, ANSWER) {
    if (command != 0) return NOT_AVAILABLE;
    char url[64];
    sprintf(url, "local:camera.xml;%x;%zx", XML_AT, strlen((char *)behind(port)->xml));
    return WORDS(url);
}
int GCReadPort(void *port, uint64_t address, void *out, size_t *size) {
    Registers *registers = behind(port);
    if (address < XML_AT && !registers->is_plugged_in) return IO_ERROR;
    if (address < XML_AT) misbehave(registers);
    return memcpy(out, (char *)registers + address, *size), 0;
}
int GCWritePort(void *port, uint64_t address, const void *value, size_t *size) {
    Registers *registers = behind(port);
    if (!registers->is_plugged_in) return IO_ERROR;
    misbehave(registers);
    memcpy((char *)registers + address, value, *size);
    if (registers->TriggerSoftware) {
        registers->greys[registers->exposures % GREYS] = registers->grey;
        registers->exposures++;
    }
    registers->AcquisitionStart = registers->AcquisitionStop = registers->TriggerSoftware = 0;
    return 0;
}

/* The stream. An exposure is written into a buffer when it is fetched. */

static uint32_t waiting(Camera *camera) { return camera->registers->exposures - camera->delivered; }

int DSGetInfo(Camera *camera, int command, ANSWER) {
    switch (command) {
    case 0: return WORDS(camera->name);
    case 5: return NUMBER(waiting(camera));
    case 9: return FLAG(0); /* The camera, not the stream, says how large a buffer must be. */
    case 12: return NUMBER(1);
    default: return NOT_IMPLEMENTED;
    }
}
int DSAnnounceBuffer(Camera *camera, void *memory, size_t size, void *user, Buffer **to) {
    for (*to = camera->buffers; (*to)->memory;) ++*to;
    return **to = (Buffer){.memory = memory, .size = size, .user = user}, 0;
}
int DSRevokeBuffer(Camera *camera, Buffer *buffer, void **memory, void **user) {
    if (memory) *memory = buffer->memory;
    if (user) *user = buffer->user;
    return *buffer = (Buffer){0}, 0;
}
int DSQueueBuffer(Camera *camera, Buffer *buffer) { return buffer->is_queued = 1, 0; }
int DSStartAcquisition(Camera *camera) { return camera->delivered += waiting(camera), 0; }
int GCRegisterEvent(Camera *camera, int event, void **to) {
    return event == 1 ? (*to = camera, 0) : NOT_IMPLEMENTED; /* Only that of a new buffer. */
}
int EventGetInfo(Camera *camera, int command, ANSWER) {
    return NUMBER(command == 0 ? 1 : command == 1 ? waiting(camera) : 2 * sizeof(void *));
}
int EventGetData(Camera *camera, void **out, size_t *size, uint64_t milliseconds) {
    Registers *registers = camera->registers;
    misbehave(registers);
    for (Buffer *buffer = camera->buffers; buffer < camera->buffers + MAX_BUFFERS; buffer++) {
        if (!buffer->is_queued || !waiting(camera)) continue;
        size_t header = registers->header_size, pixels = registers->Width * registers->Height;
        uint8_t grey = registers->greys[camera->delivered % GREYS];
        /* The benchmark times what follows the camera, so a picture is painted only once. */
        if (buffer->filled != header + pixels || (uint8_t)buffer->memory[header] != grey) {
            memset(buffer->memory, 255, header);
            memset(buffer->memory + header, grey, pixels);
        }
        buffer->filled = header + pixels;
        buffer->frame_id = ++camera->delivered;
        buffer->is_queued = 0;
        out[0] = buffer, out[1] = buffer->user;
        return 0;
    }
    usleep(1000 * milliseconds);
    return TIMEOUT;
}
int DSGetBufferInfo(Camera *camera, Buffer *buffer, int command, ANSWER) {
    Registers *registers = camera->registers;
    switch (command) {
    case 0: return NUMBER(buffer->memory);
    case 1: return NUMBER(buffer->size);
    case 2: return NUMBER(buffer->user);
    case 3: case 28: return NUMBER(1); /* Time stamps. */
    case 7: return FLAG(registers->is_incomplete);
    case 9: return NUMBER(buffer->filled);
    case 16: return NUMBER(buffer->frame_id);
    case 19: return NUMBER(registers->payload_type);
    case 30: return FLAG(0); /* It has no chunks. */
    }
    switch (registers->is_described ? command : -1) {
    case 10: return NUMBER(registers->Width);
    case 11: return NUMBER(registers->Height);
    case 18: return NUMBER(registers->header_size);
    case 20: return NUMBER(registers->PixelFormat);
    default: return NOT_AVAILABLE;
    }
}

#define SUCCEEDS(name) int name() { return 0; }
#define LACKS(name) int name() { return NOT_IMPLEMENTED; }
SUCCEEDS(GCCloseLib) SUCCEEDS(GCUnregisterEvent) SUCCEEDS(EventFlush) SUCCEEDS(EventKill)
SUCCEEDS(TLClose) SUCCEEDS(TLUpdateInterfaceList) SUCCEEDS(IFClose) SUCCEEDS(IFUpdateDeviceList)
SUCCEEDS(DevClose) SUCCEEDS(DSFlushQueue) SUCCEEDS(DSStopAcquisition) SUCCEEDS(DSClose)
LACKS(GCGetPortURL) LACKS(GCReadPortStacked) LACKS(GCWritePortStacked) LACKS(EventGetDataInfo)
LACKS(IFGetParentTL) LACKS(DevGetParentIF) LACKS(DSGetParentDev) LACKS(DSAllocAndAnnounceBuffer)
LACKS(DSGetBufferID) LACKS(DSGetBufferChunkData) LACKS(DSGetNumBufferParts)
LACKS(DSGetBufferPartInfo) LACKS(DSAnnounceCompositeBuffer) LACKS(DSGetNumFlows)
LACKS(DSGetFlowInfo) LACKS(DSGetNumBufferSegments) LACKS(DSGetBufferSegmentInfo)
LACKS(DSGetBufferInfoStacked) LACKS(DSGetBufferPartInfoStacked)
