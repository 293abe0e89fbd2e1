// Package redistest runs real Redis servers on loopback for tests. Each is
// ended with its test. ADAPTIVED_TEST_REDIS_SERVER names another program to
// run than redis-server, such as valkey-server.
package redistest

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/adaptived/adaptived/internal/testkit/testport"
	"github.com/adaptived/adaptived/internal/testkit/testprogram"
)

// patience is generous, for a loaded machine.
const patience = time.Minute

// Server is one process.
type Server struct {
	// Addr is its HOST:PORT.
	Addr string

	t         testing.TB
	dir       string
	arguments []string
	process   *exec.Cmd
	exited    chan struct{}
}

// Start runs a server that saves nothing. Each setting is a line of redis.conf,
// in which PORT stands for another free port.
func Start(t testing.TB, settings ...string) *Server { return start(t, nil, settings) }

func start(t testing.TB, flags, settings []string) *Server {
	t.Helper()
	program := testprogram.Find(t, cmp.Or(os.Getenv("ADAPTIVED_TEST_REDIS_SERVER"), "redis-server"))
	s := &Server{Addr: testport.Reserve(t), t: t, dir: t.TempDir()}
	file := filepath.Join(s.dir, "redis.conf")
	s.arguments = append([]string{program, file}, flags...)
	t.Cleanup(s.Kill)
	text := fmt.Sprintf("bind 127.0.0.1\nport %s\n", port(s.Addr))
	if len(flags) == 0 {
		text += "save \"\"\nrepl-diskless-sync-delay 0\n"
	}
	for _, line := range settings {
		if strings.Contains(line, "PORT") {
			line = strings.ReplaceAll(line, "PORT", port(testport.Reserve(t)))
		}
		text += line + "\n"
	}
	check(t, os.WriteFile(file, []byte(text), 0o600))
	s.launch()
	return s
}

func (s *Server) log() string {
	text, _ := os.ReadFile(filepath.Join(s.dir, "log"))
	return string(text)
}

func (s *Server) launch() {
	s.t.Helper()
	log, err := os.Create(filepath.Join(s.dir, "log"))
	check(s.t, err)
	defer log.Close()
	process, exited := exec.Command(s.arguments[0], s.arguments[1:]...), make(chan struct{})
	process.Dir, process.Stdout, process.Stderr = s.dir, log, log
	check(s.t, process.Start())
	s.process, s.exited = process, exited
	go func() {
		defer close(exited)
		_ = process.Wait() // it is always killed
	}()
	Eventually(s.t, "the server starts", func() bool {
		select {
		case <-exited:
			s.t.Fatalf("%s does not start:\n%s", s.arguments[0], s.log())
		default:
		}
		log := s.log()
		return strings.Contains(log, "Ready to accept") || strings.Contains(log, "+monitor")
	})
}

// URL is the server's redis:// URL.
func (s *Server) URL() string { return "redis://" + s.Addr }

// Kill ends the server at once.
func (s *Server) Kill() {
	if s.process != nil {
		_ = s.process.Process.Kill() // it may have gone already
		<-s.exited
	}
}

// Restart kills the server if it is running, and starts it again, empty, at the same address.
func (s *Server) Restart() {
	s.t.Helper()
	s.Kill()
	s.launch()
}

// Do sends a command on a new connection, and returns the reply's values, however
// nested, as lines. An error fails the test.
func (s *Server) Do(command ...string) string {
	s.t.Helper()
	conn, err := net.DialTimeout("tcp", s.Addr, patience)
	check(s.t, err)
	defer conn.Close()
	check(s.t, conn.SetDeadline(time.Now().Add(patience)))
	request := fmt.Sprintf("*%d\r\n", len(command))
	for _, word := range command {
		request += fmt.Sprintf("$%d\r\n%s\r\n", len(word), word)
	}
	_, err = io.WriteString(conn, request)
	check(s.t, err)
	reply, err := readReply(bufio.NewReader(conn))
	if err != nil {
		s.t.Fatalf("%q: %v", command, err)
	}
	return reply
}

func readReply(r *bufio.Reader) (string, error) {
	line, err := r.ReadString('\n')
	if err != nil {
		return "", err
	}
	text := strings.TrimSuffix(line[1:], "\r\n")
	size, _ := strconv.Atoi(text)
	switch kind := line[0]; {
	case kind == '-':
		return "", fmt.Errorf("the server says %s", text)
	case kind != '$' && kind != '*':
		return text, nil
	case size < 0:
		return "", nil
	case kind == '$':
		value := make([]byte, size+2)
		_, err = io.ReadFull(r, value)
		return string(value[:size]), err
	}
	values := make([]string, size)
	for i := 0; i < size && err == nil; i++ {
		values[i], err = readReply(r)
	}
	return strings.Join(values, "\n"), err
}

// Eventually waits for a condition, and fails the test if that takes a minute.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited %v in vain until %s", patience, what)
		}
	}
}

func port(addr string) string { return addr[strings.LastIndex(addr, ":")+1:] }

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
