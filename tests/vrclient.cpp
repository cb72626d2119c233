// A stand-in for SteamVR's client library, which the real OpenVR loader loads from VR_OVERRIDE.
//
// Its state is the memory-mapped file $STAND_IN_STATE, which `StandInSteamVR` in tests/vr_runtimes.py writes.
// A macro such as IVRSystem_pollNextEvent is the index of that function in the interface's function table.

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <span>
#include <string_view>

namespace {

struct Pose {
    float matrix[3][4], velocity[3], angular_velocity[3];
    int32_t tracking_result;
    bool is_valid, is_connected;
};

struct State {
    // Written by the test.
    int32_t is_running, activity_level, scene_process_id, event_count, events[16];
    char app_name[256];
    double track_start_s, track_rate_hz;
    int32_t track_row_count;
    // Written by this library.
    int32_t init_count, client_count, application_type, universe;
    float prediction_s;
    char notice[256];
    // The head, the left controller and the right controller. The last row is held.
    Pose track[][3];
};

constexpr std::array<uint32_t, 3> device_indices{0, 5, 2};
constexpr int no_server_for_background_app = 121, interface_not_found = 105, buffer_too_small = 200;
constexpr uint64_t overlay_handle = 77;
constexpr std::string_view app_key = "steam.app.1";

State* state;
size_t state_size;
int32_t next_event_index;

uint32_t copy_string(std::string_view text, char* buffer, uint32_t capacity) {
    if (capacity > text.size()) buffer[text.copy(buffer, text.size())] = 0;
    return text.size() + 1;
}

void get_poses(int32_t universe, float prediction_s, Pose* poses, uint32_t pose_count) {
    state->universe = universe;
    state->prediction_s = prediction_s;
    std::chrono::duration<double> now = std::chrono::steady_clock::now().time_since_epoch();
    double row = (now.count() - state->track_start_s) * state->track_rate_hz;
    auto& track_row = state->track[static_cast<int>(std::clamp<double>(row, 0, state->track_row_count - 1))];
    std::ranges::fill(std::span(poses, pose_count), Pose{});
    for (size_t device = 0; device < device_indices.size(); ++device) poses[device_indices[device]] = track_row[device];
}

bool poll_next_event(uint32_t* event, uint32_t) {
    if (next_event_index == state->event_count) return false;
    event[0] = state->events[next_event_index++];
    return true;
}

int32_t get_activity_level(uint32_t) { return state->activity_level; }

uint32_t get_controller_index(int32_t role) { return device_indices.at(role); }

uint32_t get_device_property(uint32_t, int32_t, char* buffer, uint32_t capacity, int32_t* error) {
    *error = 0;
    return copy_string("stand-in", buffer, capacity);
}

uint32_t get_scene_process_id() { return state->scene_process_id; }

int32_t get_app_key(uint32_t, char* buffer, uint32_t capacity) {
    return copy_string(app_key, buffer, capacity) > capacity ? buffer_too_small : 0;
}

uint32_t get_app_property(const char* key, int32_t, char* buffer, uint32_t capacity, int32_t* error) {
    *error = 0;
    return copy_string(key == app_key ? state->app_name : "", buffer, capacity);
}

int32_t create_overlay(const char*, const char*, uint64_t* handle) {
    *handle = overlay_handle;
    return 0;
}

int32_t create_notification(uint64_t handle, uint64_t, int32_t, const char* text, int32_t, void*, uint32_t*) {
    if (handle == overlay_handle) copy_string(text, state->notice, sizeof state->notice);
    return 0;
}

// The order of the methods is that of IVRClientCore_003.
struct ClientCore {
    virtual int32_t Init(int32_t application_type, const char*) {
        int descriptor = open(std::getenv("STAND_IN_STATE"), O_RDWR);
        state_size = lseek(descriptor, 0, SEEK_END);
        state = static_cast<State*>(mmap(nullptr, state_size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0));
        close(descriptor);
        state->application_type = application_type;
        ++state->init_count;
        if (!state->is_running) {
            munmap(state, state_size);
            return no_server_for_background_app;
        }
        next_event_index = state->event_count;
        ++state->client_count;
        return 0;
    }

    virtual void Cleanup() {
        --state->client_count;
        munmap(state, state_size);
    }

    virtual int32_t IsInterfaceVersionValid(const char*) { return 0; }

    virtual void* GetGenericInterface(const char* name, int32_t* error) {
        static void *system[128], *applications[128], *overlay[128], *notifications[128];
        system[IVRSystem_getDeviceToAbsoluteTrackingPose] = reinterpret_cast<void*>(get_poses);
        system[IVRSystem_pollNextEvent] = reinterpret_cast<void*>(poll_next_event);
        system[IVRSystem_getTrackedDeviceActivityLevel] = reinterpret_cast<void*>(get_activity_level);
        system[IVRSystem_getTrackedDeviceIndexForControllerRole] = reinterpret_cast<void*>(get_controller_index);
        system[IVRSystem_getStringTrackedDeviceProperty] = reinterpret_cast<void*>(get_device_property);
        applications[IVRApplications_getCurrentSceneProcessId] = reinterpret_cast<void*>(get_scene_process_id);
        applications[IVRApplications_getApplicationKeyByProcessId] = reinterpret_cast<void*>(get_app_key);
        applications[IVRApplications_getApplicationPropertyString] = reinterpret_cast<void*>(get_app_property);
        overlay[IVROverlay_createOverlay] = reinterpret_cast<void*>(create_overlay);
        notifications[IVRNotifications_createNotification] = reinterpret_cast<void*>(create_notification);
        std::string_view interface = name;
        *error = 0;
        if (interface.starts_with("FnTable:IVRSystem_")) return system;
        if (interface.starts_with("FnTable:IVRApplications_")) return applications;
        if (interface.starts_with("FnTable:IVROverlay_")) return overlay;
        if (interface.starts_with("FnTable:IVRNotifications_")) return notifications;
        *error = interface_not_found;
        return nullptr;
    }

    virtual bool BIsHmdPresent() { return true; }
    virtual const char* GetEnglishStringForHmdError(int32_t) { return "error"; }
    virtual const char* GetIDForVRInitError(int32_t) { return "error"; }
} client_core;

}  // namespace

extern "C" void* VRClientCoreFactory(const char*, int*) { return &client_core; }
