"""The allocator that native code uses for arrays too large for the stack.

A pool has a free list for each power of two, and keeps its blocks between calls: fresh pages cost
more than most kernels. Each call has a pool to itself, so nothing is locked.

    pool:   64 free lists | the list of all blocks
    block:  next free | next of all | size class | what malloc returned | (to 64 bytes) | data
"""

from wengert.backends.native.code import Module

_DEFINITIONS = """
@spare_pool = internal global ptr null

define internal ptr @allocate(ptr %pool, i64 %bytes) alwaysinline {
  %least = call i64 @llvm.umax.i64(i64 %bytes, i64 64)
  %below = sub i64 %least, 1
  %zeros = call i64 @llvm.ctlz.i64(i64 %below, i1 false)
  %needed = sub i64 64, %zeros
  %class = call i64 @llvm.umin.i64(i64 %needed, i64 62)
  %list = getelementptr ptr, ptr %pool, i64 %class
  %block = load ptr, ptr %list
  %none = icmp eq ptr %block, null
  br i1 %none, label %grow, label %reuse
reuse:
  %next = load ptr, ptr %block
  store ptr %next, ptr %list
  %data = getelementptr i8, ptr %block, i64 64
  ret ptr %data
grow:
  %fresh = call ptr @grow(ptr %pool, i64 %class)
  ret ptr %fresh
}

; Large blocks all start a page, and would meet in the same cache sets: so each is shifted.
define internal ptr @grow(ptr %pool, i64 %class) noinline cold {
  %size = shl i64 1, %class
  %large = icmp ugt i64 %class, 14
  %slack = select i1 %large, i64 4224, i64 128
  %padded = add i64 %size, %slack
  %raw = call ptr @malloc(i64 %padded)
  %failed = icmp eq ptr %raw, null
  br i1 %failed, label %fail, label %link
link:
  %all = getelementptr ptr, ptr %pool, i64 64
  %last = load ptr, ptr %all
  %last.bits = ptrtoint ptr %last to i64
  %raw.bits = ptrtoint ptr %raw to i64
  %wanted = add i64 %last.bits, 576
  %gap = sub i64 %wanted, %raw.bits
  %reach = select i1 %large, i64 4095, i64 63
  %shift = and i64 %gap, %reach
  %block = getelementptr i8, ptr %raw, i64 %shift
  %at.all = getelementptr ptr, ptr %block, i64 1
  %at.class = getelementptr ptr, ptr %block, i64 2
  %at.raw = getelementptr ptr, ptr %block, i64 3
  store ptr %last, ptr %at.all
  store i64 %class, ptr %at.class
  store ptr %raw, ptr %at.raw
  store ptr %block, ptr %all
  %data = getelementptr i8, ptr %block, i64 64
  ret ptr %data
fail:
  ret ptr null
}

define internal void @release(ptr %pool, ptr %data) alwaysinline {
  %block = getelementptr i8, ptr %data, i64 -64
  %at.class = getelementptr ptr, ptr %block, i64 2
  %class = load i64, ptr %at.class
  %list = getelementptr ptr, ptr %pool, i64 %class
  %next = load ptr, ptr %list
  store ptr %next, ptr %block
  store ptr %block, ptr %list
  ret void
}

define internal void @destroy(ptr %pool) noinline {
start:
  %none = icmp eq ptr %pool, null
  br i1 %none, label %done, label %first
first:
  %all = getelementptr ptr, ptr %pool, i64 64
  br label %head
head:
  %at = phi ptr [%all, %first], [%at.all, %body]
  %held = phi ptr [%pool, %first], [%raw, %body]
  %block = load ptr, ptr %at
  call void @free(ptr %held)
  %end = icmp eq ptr %block, null
  br i1 %end, label %done, label %body
body:
  %at.all = getelementptr ptr, ptr %block, i64 1
  %at.raw = getelementptr ptr, ptr %block, i64 3
  %raw = load ptr, ptr %at.raw
  br label %head
done:
  ret void
}

define internal ptr @take_pool() {
  %spare = atomicrmw xchg ptr @spare_pool, ptr null acquire
  %none = icmp eq ptr %spare, null
  br i1 %none, label %make, label %have
have:
  ret ptr %spare
make:
  %pool = call ptr @calloc(i64 65, i64 8)
  ret ptr %pool
}

; One pool is kept for the next call. Giving back null frees that one too.
define void @give_back_pool(ptr %pool) {
  %other = atomicrmw xchg ptr @spare_pool, ptr %pool acq_rel
  call void @destroy(ptr %other)
  ret void
}
"""


def add_allocator(module: Module) -> None:
    module.parts["allocate"] = _DEFINITIONS
    for name in ("release", "destroy", "take_pool", "give_back_pool"):
        module.parts[name] = ""
    module.declare("malloc", "ptr", ["i64"])
    module.declare("calloc", "ptr", ["i64", "i64"])
    module.declare("free", "void", ["ptr"])
    module.declare("llvm.ctlz.i64", "i64", ["i64", "i1"])
    module.declare("llvm.umax.i64", "i64", ["i64", "i64"])
    module.declare("llvm.umin.i64", "i64", ["i64", "i64"])
