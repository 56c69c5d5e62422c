# An unwinder for GDB that follows rbp in `chained`, even before the function has set it up.
#
#   cc examples/faults/frames.S -o frames
#   jitrig check --function chained --lockstep --debugger-command 'source examples/faults/rbp_unwinder.gdb' -- ./frames

python
from collections import namedtuple
from gdb.unwinder import Unwinder, register_unwinder

FrameId = namedtuple("FrameId", "sp pc")

class FollowRbp(Unwinder):
    def __call__(self, frame):
        pc = frame.read_register("rip")
        if "<chained+" not in str(pc) and "<chained>" not in str(pc):
            return None
        link = frame.read_register("rbp").cast(pc.type.pointer())
        caller = frame.create_unwind_info(FrameId(link + 2, pc))
        for name in ("rbx", "r12", "r13", "r14", "r15"):
            caller.add_saved_register(name, frame.read_register(name))
        caller.add_saved_register("rbp", link[0])
        caller.add_saved_register("rip", link[1])
        caller.add_saved_register("rsp", link + 2)
        return caller

register_unwinder(None, FollowRbp("follow rbp"))
end
