"""Offers the kubelet the GPUs named on the command line, as NVIDIA's device plugin does."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc

SOCKETS = "unix:///var/lib/kubelet/device-plugins"
messages, services = grpc.protos_and_services("device_plugin.proto")


class Plugin(services.DevicePluginServicer):
    def GetDevicePluginOptions(self, request, context):
        return messages.Nothing()

    def ListAndWatch(self, request, context):
        devices = [{"id": uuid, "health": "Healthy"} for uuid in sys.argv[1:]]
        yield messages.ListAndWatchResponse(devices=devices)
        threading.Event().wait()  # The kubelet withdraws the devices when this stream ends.

    def Allocate(self, request, context):
        return messages.PerContainer(containers=[{} for _ in request.containers])


if __name__ == "__main__":
    server = grpc.server(ThreadPoolExecutor(4))
    services.add_DevicePluginServicer_to_server(Plugin(), server)
    server.add_insecure_port(f"{SOCKETS}/gpus.sock")
    server.start()
    kubelet = services.RegistrationStub(grpc.insecure_channel(f"{SOCKETS}/kubelet.sock"))
    offer = {"version": "v1beta1", "endpoint": "gpus.sock", "resource_name": "nvidia.com/gpu"}
    kubelet.Register(messages.RegisterRequest(**offer), wait_for_ready=True)
    server.wait_for_termination()
