package torch

import "testing"

func TestAKeyThatCouldBeAPromptIsLeftOutOfAName(t *testing.T) {
	for key, want := range map[string]string{
		"up_proj": "m.up_proj", "12": "m.12", "org/my-adapter": "m.org/my-adapter",
		"why is the sky blue": "m.?", "天空为什么是蓝色的": "m.?", "someone@example.com": "m.?", `{"role":"user"}`: "m.?",
	} {
		if got := dotted("m", key); got != want {
			t.Errorf("%s gives %s, want %s", key, got, want)
		}
	}
}
