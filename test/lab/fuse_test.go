//go:build lab

package lab

import (
	"sync"
	"time"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/test/harness"
)

// A faultyMount is one host's view of the user's home, with the faults that GlusterFS does not give. Like many network
// file systems, it holds no sockets.
type faultyMount struct {
	fuse.RawFileSystem
	mountOptions

	mutex sync.Mutex
	// Of the calls, each so many gives ESTALE, or with 0 none.
	staleEvery     int
	calls, refused int
	// isStale has the open handles. One that has given ESTALE does so for good.
	isStale map[uint64]bool
	// sizes has a cachedSize for each file that has been looked up, and not changed from here since.
	sizes sync.Map
}

type cachedSize struct {
	bytes uint64
	until time.Time
}

type mountOptions struct {
	// delay is what each call on names and attributes takes.
	delay time.Duration
	// cacheTime is how long the host believes a size, a name, and that a name is missing.
	cacheTime time.Duration
}

// mountFaulty covers the home on a host. The test itself goes on seeing the real one.
func mountFaulty(u *harness.User, host string, options mountOptions) *faultyMount {
	root, err := fs.NewLoopbackRoot(u.Home)
	u.Check(err)
	cached := &options.cacheTime
	files := fs.NewNodeFS(root, &fs.Options{AttrTimeout: cached, EntryTimeout: cached, NegativeTimeout: cached})
	m := &faultyMount{RawFileSystem: files, mountOptions: options, isStale: map[uint64]bool{}}
	point := u.T.TempDir()
	server, err := fuse.NewServer(m, point, &fuse.MountOptions{
		AllowOther: true, DirectMountStrict: true, DisableXAttrs: true, DisableReadDirPlus: true,
		DisabledCapabilities: fuse.CAP_PASSTHROUGH,
	})
	u.Check(err)
	go server.Serve()
	u.Check(server.WaitMount())
	mountOn(u, host, point, u.Home)
	u.Check(unix.Unmount(point, unix.MNT_DETACH))
	u.T.Cleanup(func() {
		m.giveESTALE(0)
		on(host, u).Try("muster", "down")
		asRoot(host, u).Run("umount", "--lazy", u.Home)
	})
	return m
}

func (m *faultyMount) giveESTALE(every int) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.staleEvery = every
}

func (m *faultyMount) refusals() int {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	return m.refused
}

const noHandle = 0

// pass makes a call, unless it is to fail.
func (m *faultyMount) pass(handle uint64, call func() fuse.Status) fuse.Status {
	if handle == noHandle {
		time.Sleep(m.delay)
	}
	m.mutex.Lock()
	m.calls++
	fails := m.isStale[handle] || m.staleEvery > 0 && m.calls%m.staleEvery == 0
	if fails {
		m.refused++
		m.isStale[handle] = handle != noHandle
	}
	m.mutex.Unlock()
	if fails {
		return fuse.Status(unix.ESTALE)
	}
	return call()
}

type cancelled = <-chan struct{}

func (m *faultyMount) Lookup(c cancelled, in *fuse.InHeader, name string, out *fuse.EntryOut) fuse.Status {
	status := m.pass(noHandle, func() fuse.Status { return m.RawFileSystem.Lookup(c, in, name, out) })
	m.sizes.Store(out.NodeId, cachedSize{out.Size, time.Now().Add(m.cacheTime)})
	return status
}

// GetAttr keeps a size for longer than the kernel would, which asks again after each read.
func (m *faultyMount) GetAttr(c cancelled, in *fuse.GetAttrIn, out *fuse.AttrOut) fuse.Status {
	status := m.pass(noHandle, func() fuse.Status { return m.RawFileSystem.GetAttr(c, in, out) })
	if size, found := m.sizes.Load(in.NodeId); found && time.Now().Before(size.(cachedSize).until) {
		out.Size = size.(cachedSize).bytes
	}
	return status
}

func (m *faultyMount) SetAttr(c cancelled, in *fuse.SetAttrIn, out *fuse.AttrOut) fuse.Status {
	m.sizes.Delete(in.NodeId)
	return m.pass(noHandle, func() fuse.Status { return m.RawFileSystem.SetAttr(c, in, out) })
}

func (m *faultyMount) Open(c cancelled, in *fuse.OpenIn, out *fuse.OpenOut) fuse.Status {
	return m.pass(noHandle, func() fuse.Status { return m.RawFileSystem.Open(c, in, out) })
}

func (m *faultyMount) Create(c cancelled, in *fuse.CreateIn, name string, out *fuse.CreateOut) fuse.Status {
	return m.pass(noHandle, func() fuse.Status { return m.RawFileSystem.Create(c, in, name, out) })
}

func (m *faultyMount) Rename(c cancelled, in *fuse.RenameIn, from, to string) fuse.Status {
	return m.pass(noHandle, func() fuse.Status { return m.RawFileSystem.Rename(c, in, from, to) })
}

func (m *faultyMount) Fsync(c cancelled, in *fuse.FsyncIn) fuse.Status {
	return m.pass(in.Fh, func() fuse.Status { return m.RawFileSystem.Fsync(c, in) })
}

func (m *faultyMount) Write(c cancelled, in *fuse.WriteIn, data []byte) (written uint32, status fuse.Status) {
	m.sizes.Delete(in.NodeId)
	status = m.pass(in.Fh, func() fuse.Status {
		written, status = m.RawFileSystem.Write(c, in, data)
		return status
	})
	return written, status
}

func (m *faultyMount) Release(c cancelled, in *fuse.ReleaseIn) {
	m.mutex.Lock()
	delete(m.isStale, in.Fh)
	m.mutex.Unlock()
	m.RawFileSystem.Release(c, in)
}

func (*faultyMount) Mknod(cancelled, *fuse.MknodIn, string, *fuse.EntryOut) fuse.Status {
	return fuse.EPERM
}
