"""A GPU made of the CPU, behind NVIDIA's own bindings.

The bindings load a `libcuda.so.1` whose functions are those of `SimulatedCard`. These have the C
signatures of the driver API's reference, and refuse what it says that the driver refuses. A launch
runs the very LLVM code that the PTX was made from. Each thread of a block is a greenlet that runs
from barrier to barrier, in an order that the test chooses, and every index is held to its array.
"""

import ctypes
import fcntl
import os
import random
import re
import subprocess
import tempfile
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_int, c_size_t, c_uint, c_uint64, c_void_p
from functools import cache
from itertools import count
from pathlib import Path

import llvmlite.binding as llvm
import numpy as np
from greenlet import getcurrent, greenlet

from semdyn.engine.compiler.jit import host_machine, optimized_module
from semdyn.engine.cuda import kernel

INVALID_VALUE, OUT_OF_MEMORY, NOT_INITIALIZED, UNAVAILABLE = 1, 2, 3, 46
NO_DEVICE, INVALID_DEVICE = 100, 101
INVALID_CONTEXT, INVALID_PTX, NOT_FOUND, ILLEGAL_ADDRESS = 201, 218, 500, 700
ORDERS = {
    "forward": lambda threads: threads,
    "backward": lambda threads: threads[::-1],
    "shuffled": lambda threads, rng=random.Random(0): rng.sample(threads, len(threads)),  # noqa: B008
}
GUARD, POISON = 4096, 0xFF  # bytes around every allocation; memory starts as NaN

SHIM = """
void *(*lookup)(const char *);
int cuGetProcAddress_v2(const char *name, void **to, int version, long flags, int *status) {
    *to = lookup(name);
    return 0;
}
"""
RUNTIME = """
@thread = global i32 0
@block = global i32 0
@strays = global i64 0
@wait = global ptr null
@shared.at = global ptr addrspace(3) null
define i32 @gpu.read.ptx.sreg.tid.x() { %t = load i32, ptr @thread
  ret i32 %t }
define i32 @gpu.read.ptx.sreg.ctaid.x() { %b = load i32, ptr @block
  ret i32 %b }
define void @gpu.barrier0(i32 %site) { %w = load ptr, ptr @wait
  call void %w(i32 %site)
  ret void }
define i64 @within(i64 %index, i64 %start, i64 %length) {
  %from = sub i64 %index, %start
  %out = icmp uge i64 %from, %length
  %one = zext i1 %out to i64
  %before = load i64, ptr @strays
  %after = add i64 %before, %one
  store i64 %after, ptr @strays
  %safe = select i1 %out, i64 %start, i64 %index
  ret i64 %safe }
"""
INDEXED = re.compile(
    r"(%\w+) = (getelementptr inbounds .*), (i64 \S+), (i64 \S+) ; within (.*), (\d+)"
)


@cache
def for_the_host(code):
    """A kernel's code as machine code, with the GPU's registers and barriers as our functions."""
    sites = count(1)
    code, checked = INDEXED.subn(
        r"\1.at = call i64 @within(\3, \5, i64 \6)\n\1 = \2, i64 \1.at, \4", code
    )
    assert checked == code.count("getelementptr inbounds")
    code = re.sub(r"^(declare .*@llvm\.nvvm|@shared =|!).*", "", code, flags=re.MULTILINE)
    code = re.sub(r"barrier0\(\)", lambda _: f"barrier0(i32 {next(sites)})", code)
    code = re.sub(r"getelementptr double, (.*) @shared, i64 0", r"load \1, ptr @shared.at", code)
    code = code.replace("ptx_kernel ", "").replace("llvm.nvvm.", "gpu.")
    machine = host_machine(optimised=False)
    module = optimized_module(code.replace("llvm.fmuladd.", "llvm.fma.") + RUNTIME, machine)
    engine = llvm.create_mcjit_compiler(module, machine)
    engine.finalize_object()
    return engine


class Allocation:
    def __init__(self, size):
        self.bytes = np.full(size + 2 * GUARD, POISON, np.uint8)
        self.address, self.size = self.bytes.ctypes.data + GUARD, size

    def overrun(self):
        return (self.bytes[:GUARD] != POISON).any() or (self.bytes[-GUARD:] != POISON).any()


class Refusal(Exception):
    pass


def need(condition, status=INVALID_VALUE):
    if not condition:
        raise Refusal(status)


def takes(*kinds, context=True):
    def mark(method):
        method.kinds, method.needs_context = kinds, context
        return method

    return mark


class SimulatedCard:
    """The driver's state. Its attributes are a test's to set."""

    def __init__(self):
        self.sources, self.context, self.functions, self.memory = {}, None, [], {}
        self.initialised, self.stuck = False, []
        self.reset(plugged=False)

    def reset(self, *, plugged):
        self.plugged, self.order, self.shared_memory = plugged, "shuffled", 227 * 1024
        self.mutation = lambda code: code  # what a test breaks in a kernel
        self.fault, self.launches, self.free_bytes = None, 0, 2**33
        self.exclusive = None  # in exclusive-process mode, a file that the GPU's holder locks

    @takes(c_uint, context=False)
    def cuInit(self, flags):
        need(flags == 0)
        need(self.plugged, NO_DEVICE)
        self.initialised = True

    @takes(POINTER(c_int), context=False)
    def cuDriverGetVersion(self, out):
        out[0] = 13000

    @takes(POINTER(c_int), context=False)
    def cuDeviceGetCount(self, out):
        need(self.initialised, NOT_INITIALIZED)
        out[0] = 1

    @takes(POINTER(c_int), c_int, context=False)
    def cuDeviceGet(self, out, ordinal):
        need(self.initialised, NOT_INITIALIZED)
        need(ordinal == 0, INVALID_DEVICE)
        out[0] = 7

    @takes(c_void_p, c_int, c_int, context=False)
    def cuDeviceGetName(self, out, length, device):
        need(device == 7, INVALID_DEVICE)
        ctypes.memmove(out, b"Simulated card\0left over", min(length, 24))

    @takes(c_void_p, c_int, context=False)
    def cuDeviceGetUuid(self, out, device):
        need(device == 7, INVALID_DEVICE)
        ctypes.memmove(out, bytes(range(16)), 16)

    @takes(POINTER(c_size_t), c_int, context=False)
    def cuDeviceTotalMem(self, out, device):
        out[0] = 2**33

    @takes(POINTER(c_int), c_int, c_int, context=False)
    def cuDeviceGetAttribute(self, out, attribute, device):
        out[0] = {16: 4, 75: 9, 76: 0, 97: self.shared_memory}[attribute]

    @takes(POINTER(c_void_p), c_int, context=False)
    def cuDevicePrimaryCtxRetain(self, out, device):
        need(device == 7, INVALID_DEVICE)
        if self.exclusive:
            try:  # the lock lasts as long as the process
                fcntl.lockf(os.open(self.exclusive, os.O_RDWR), fcntl.LOCK_EX | fcntl.LOCK_NB)
            except OSError:
                raise Refusal(UNAVAILABLE) from None
        out[0] = 0xC0  # it does not become current

    @takes(c_void_p, context=False)
    def cuCtxSetCurrent(self, context):
        need(context == 0xC0, INVALID_CONTEXT)
        self.context = context

    @takes(POINTER(c_void_p), c_char_p)
    def cuModuleLoadData(self, out, image):
        need(image.decode() in self.sources, INVALID_PTX)
        self.functions.append({"ptx": image.decode(), "shared": 48 * 1024})
        out[0] = len(self.functions)

    @takes(POINTER(c_void_p), c_void_p, c_char_p)
    def cuModuleGetFunction(self, out, module, name):
        need(f".entry {name.decode()}(" in self.functions[module - 1]["ptx"], NOT_FOUND)
        out[0] = module

    @takes(c_void_p, c_int, c_int)
    def cuFuncSetAttribute(self, function, attribute, value):
        need(attribute == 8 and value <= self.shared_memory)
        self.functions[function - 1]["shared"] = value

    @takes(POINTER(c_uint64), c_size_t)
    def cuMemAlloc(self, out, size):
        need(size > 0)
        need(size <= self.free_bytes, OUT_OF_MEMORY)
        allocation = Allocation(size)
        self.memory[allocation.address], out[0] = allocation, allocation.address

    @takes(c_uint64)
    def cuMemFree(self, address):
        del self.memory[address]

    @takes(c_uint64, c_void_p, c_size_t)
    def cuMemcpyHtoD(self, to, source, size):
        need(size <= self.memory[to].size)
        ctypes.memmove(to, source, size)

    @takes(c_void_p, c_uint64, c_size_t)
    def cuMemcpyDtoH(self, to, source, size):
        need(size <= self.memory[source].size)
        ctypes.memmove(to, source, size)

    @takes()
    def cuCtxSynchronize(self):
        need(not self.fault, ILLEGAL_ADDRESS)  # a kernel's fault shows only now

    @takes(c_void_p, *[c_uint] * 7, c_void_p, POINTER(c_void_p), c_void_p)
    def cuLaunchKernel(self, function, *arguments):
        blocks, gy, gz, threads, by, bz, shared, stream, parameters, extra = arguments
        text, limit = self.functions[function - 1].values()
        need(blocks > 0 and (gy, gz, by, bz) == (1, 1, 1, 1) and not (stream or extra))
        need(0 < threads <= int(re.search(r"\.maxntid (\d+)", text)[1]) and shared <= limit)
        declared = re.findall(r"\.param \.[ub](\d+)", re.search(r"\.entry [^)]*", text)[0])
        need(declared == ["64"] * 3)
        values = [c_uint64.from_address(parameters[n]).value for n in range(3)]
        need(set(values[:2]) <= self.memory.keys())
        self.launches += 1
        engine = for_the_host(self.mutation(self.sources[text]))
        for block in range(blocks):
            self.fault = self.fault or self._run_block(engine, block, threads, shared, values)

    def _run_block(self, engine, block, threads, shared_bytes, values):
        def variable(name, kind):
            return kind.from_address(engine.get_global_value_address(name))

        scheduler, shared = getcurrent(), Allocation(shared_bytes)
        wait = CFUNCTYPE(None, c_int)(lambda site: scheduler.switch(site) and None)
        entry = CFUNCTYPE(None, *[c_uint64] * 3)(engine.get_function_address(kernel.KERNEL))
        variable("wait", c_void_p).value = ctypes.cast(wait, c_void_p).value
        variable("shared.at", c_void_p).value = shared.address
        variable("block", c_int).value = block
        thread, strays = variable("thread", c_int), variable("strays", c_uint64)
        strays.value, fault = 0, None
        waiting = [(number, greenlet(lambda: entry(*values))) for number in range(threads)]
        while waiting:
            sites = set()
            for thread.value, running in ORDERS[self.order](waiting):
                sites.add(running.switch())
            if len(sites) > 1:
                self.stuck.append(waiting)  # collecting them would let them run on
                return "the threads of a block went to different barriers"
            if sites == {None}:  # every thread has returned
                break
        if strays.value:
            fault = "an index left its array"
        if any(allocation.overrun() for allocation in (shared, *self.memory.values())):
            fault = "a store went beyond an allocation"
        return fault

    def exported(self, name):
        """One of the driver's functions, as C calls it."""
        method = getattr(self, name)

        def function(*arguments):
            try:
                need(self.context or not method.needs_context, INVALID_CONTEXT)
                method(*arguments)
            except Refusal as refusal:
                return refusal.args[0]
            except Exception as error:  # ctypes would print it, and report success
                self.fault = repr(error)
                return INVALID_VALUE
            return 0

        return CFUNCTYPE(c_int, *method.kinds)(function)


@cache
def installed():
    """This process's one simulated GPU. It starts unplugged."""
    card, to_ptx = SimulatedCard(), kernel.to_ptx

    def noting(code):
        text = to_ptx(code)
        card.sources[text] = code
        return text

    kernel.to_ptx = noting
    kernel.fused_kernel.cache_clear()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "libcuda.so.1"
        command = ["gcc", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-xc", "-", "-o", path]
        subprocess.run(command, input=SHIM, text=True, check=True)
        library = ctypes.CDLL(path)
    functions = {name.encode(): card.exported(name) for name in dir(card) if name.startswith("cu")}
    addresses = {name: ctypes.cast(f, c_void_p).value for name, f in functions.items()}
    lookup = CFUNCTYPE(c_void_p, c_char_p)(addresses.get)
    c_void_p.in_dll(library, "lookup").value = ctypes.cast(lookup, c_void_p).value
    card.kept = library, functions, lookup
    return card
