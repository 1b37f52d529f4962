package engine

import (
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/llmtrace/llmtrace/internal/event"
)

func serve(t *testing.T, handler http.HandlerFunc) (port string, requests *atomic.Int32) {
	requests = &atomic.Int32{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		if r.Method != http.MethodGet {
			t.Errorf("got a %s request", r.Method)
		}
		handler(w, r)
	}))
	t.Cleanup(server.Close)
	return server.URL[strings.LastIndex(server.URL, ":")+1:], requests
}

func answer(body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte(body)) }
}

const props = `{"model_path":"/m.gguf","model_alias":"m","total_slots":2,"default_generation_settings":{"n_ctx":512}}`

func TestLlamaServer(t *testing.T) {
	serve(t, answer(props))
	want := event.Served{Engine: "llama.cpp", Source: "GET /props", Name: "m", Path: "/m.gguf", SequenceTokens: 512, Sequences: 2}
	if got := Ask(os.Getpid(), []string{"/bin/llama-server"}); *got != want {
		t.Errorf("got %+v", got)
	}
}

func TestVLLMIsAskedOnItsHTTPPortAlone(t *testing.T) {
	_, strays := serve(t, answer(""))
	port, _ := serve(t, answer(`{"data":[{"id":"qwen","root":"/models/qwen","max_model_len":4096}]}`))
	got := Ask(os.Getpid(), []string{"python3", "/bin/vllm", "serve", "--port=" + port})
	if got.Name != "qwen" || got.SequenceTokens != 4096 || strays.Load() != 0 {
		t.Errorf("got %+v, and %d requests went astray", got, strays.Load())
	}
}

func TestOnlyAKnownServerIsAskedAndOnlyOnItsOwnSocket(t *testing.T) {
	port, requests := serve(t, answer(props))
	other := exec.Command("sleep", "60")
	if err := other.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() { _, _ = other.Process.Kill(), other.Wait() }()
	if got := Ask(other.Process.Pid, []string{"llama-server", "--port", port}); got.Problem == "" {
		t.Errorf("another process's socket gave %+v", got)
	}
	if got := Ask(os.Getpid(), []string{"rpc-server", "--port", port}); got != nil || requests.Load() != 0 {
		t.Errorf("got %+v after %d requests", got, requests.Load())
	}
}

func TestBadAnswersGiveAReason(t *testing.T) {
	for name, handler := range map[string]http.HandlerFunc{
		"too long":   answer(strings.Repeat(" ", maxAnswerBytes) + props),
		"never ends": func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() },
		"redirect":   func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, "/elsewhere", http.StatusFound) },
		"a router":   answer(`{"model_path":"none"}`),
	} {
		t.Run(name, func(t *testing.T) {
			_, requests := serve(t, handler)
			if got := Ask(os.Getpid(), []string{"llama-server"}); got.Problem == "" || got.Path != "" || requests.Load() != 1 {
				t.Errorf("got %+v after %d requests", got, requests.Load())
			}
		})
	}
}

func TestAnAnswerThatIsNotHTTPIsNotQuoted(t *testing.T) {
	for _, raw := range []string{
		"my secret prompt\r\n\r\n",
		"HTTP/1.1 200 OK\r\nmy secret prompt\r\n\r\n",
		"HTTP/1.1 200 OK\r\nContent-Length: secret\r\n\r\n",
		"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n0\r\nmy secret prompt\r\n\r\n",
	} {
		port, _ := serve(t, func(w http.ResponseWriter, _ *http.Request) {
			connection, _, err := http.NewResponseController(w).Hijack()
			if err != nil {
				t.Error(err)
				return
			}
			_, _ = connection.Write([]byte(raw))
			_ = connection.Close()
		})
		if got := Ask(os.Getpid(), []string{"vllm", "serve", "--port", port}); got.Problem == "" || strings.Contains(got.Problem, "secret") {
			t.Errorf("%q gave %+v", raw, got)
		}
	}
}
