package lanes

// driverStack is about what the driver's frames take for one command.
const driverStack = 20 << 10

// GrowStack is a lane's first call. Its stack is cheap to move now, and would otherwise
// be moved several times from deep in the driver, for a tenth of a lone call's CPU.
func GrowStack() { touch(0) }

//go:noinline
func touch(i int) byte {
	var frame [driverStack]byte
	return frame[i]
}
